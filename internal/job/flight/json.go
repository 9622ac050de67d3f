package flight

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strconv"
	"strings"
)

// decodeJSON builds the tree of a JSON document, whose texts it unescapes in place. The library
// checks the syntax. Its own tokens are each allocated, which takes several times as long.
func (t *tree) decodeJSON(data []byte) (value, error) {
	if !json.Valid(data) {
		return value{}, whyNotJSON(data)
	}
	t.reset(data)
	for at := 0; !t.full(); {
		var v value
		switch data[at] {
		case ' ', '\t', '\r', '\n', ',', ':':
			at++
			continue
		case '{', '[':
			if t.stack, at = append(t.stack, t.newList()), at+1; len(t.stack) > maxNesting {
				return value{}, errTooDeep
			}
			continue
		case '}', ']':
			v, t.stack, at = t.stack[len(t.stack)-1], t.stack[:len(t.stack)-1], at+1
		case '"':
			v, at = quotedAt(data, at)
		default:
			v, at = literalAt(data, at)
		}
		if len(t.stack) == 0 {
			return v, nil
		}
		t.extend(t.stack[len(t.stack)-1], v)
	}
	return value{}, errTooMany
}

func whyNotJSON(data []byte) error {
	switch err := json.NewDecoder(bytes.NewReader(data)).Decode(new(json.RawMessage)); {
	case err == nil:
		return errors.New("more follows its JSON document: give each rank a file of its own")
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return errCutOff
	case strings.HasSuffix(err.Error(), "exceeded max depth"):
		return errTooDeep
	default:
		return err
	}
}

func quotedAt(data []byte, start int) (v value, end int) {
	escaped := false
	for end = start + 1; data[end] != '"'; end++ {
		if data[end] == '\\' {
			escaped, end = true, end+1
		}
	}
	length := end - start - 1
	if escaped {
		var text string
		_ = json.Unmarshal(data[start:end+1], &text) // it is valid
		length = copy(data[start+1:end], text)
	}
	return textAt(start+1, length), end + 1
}

func literalAt(data []byte, start int) (v value, end int) {
	for end = start; end < len(data) && data[end] > ' ' && data[end] != ',' && data[end] != ']' && data[end] != '}'; {
		end++
	}
	switch word := data[start:end]; word[0] {
	case 'n':
		return value{}, end
	case 't':
		v.n = 1
	case 'f':
	default:
		var err error
		if v.n, err = strconv.ParseInt(string(word), 10, 64); err != nil {
			// Tools that rewrite JSON may turn a number into 1.7e18.
			rounded, _ := strconv.ParseFloat(string(word), 64)
			v.n = int64(rounded)
		}
	}
	v.kind = kindNumber
	return v, end
}
