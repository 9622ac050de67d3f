package unpack

import (
	"archive/tar"
	"bytes"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"reflect"
	"strings"

	"github.com/klauspost/compress/zip"
	"github.com/klauspost/compress/zstd"
)

// IsArchive reports whether unpacked data that starts with these bytes is a tar or zip archive.
func IsArchive(start []byte) bool {
	_, notTar := tar.NewReader(bytes.NewReader(start)).Next()
	return notTar == nil || isZip(start)
}

func isZip(start []byte) bool { return bytes.HasPrefix(start, []byte("PK\x03\x04")) }

// member is an entry of an archive. link is what a hard link leads to.
type member struct {
	fs.FileInfo
	name, link string
	open       func() (io.ReadCloser, error)
}

func walkZip(archive io.ReaderAt, size int64, visit func(member) error) error {
	index, err := zip.NewReader(archive, size)
	if err != nil {
		return err
	}
	index.RegisterDecompressor(zstd.ZipMethodWinZip, zstd.ZipDecompressor())
	if len(index.File) > maxMembers {
		return errTooManyMembers
	}
	var damage error
	var packed uint64
	for _, f := range index.File {
		// Members that share their bytes make a bomb, and no zip program writes them.
		if packed += min(f.CompressedSize64, uint64(size)); packed > 2*uint64(size) {
			return refusal{errors.New("its members overlap")}
		}
		// Windows PowerShell writes backslashes. Each member is packed alone, so damage in one spares the others.
		err := visit(member{f.FileInfo(), strings.ReplaceAll(f.Name, `\`, "/"), "", f.Open})
		if isRefusal(err) {
			return err
		}
		damage = cmp.Or(damage, err)
	}
	return damage
}

func walkTar(stream io.Reader, visit func(member) error) error {
	for archive := tar.NewReader(stream); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			_, err = io.Copy(io.Discard, io.LimitReader(stream, 1<<20)) // the compression's checksum follows the last file
			return err
		}
		if err == nil && header.Typeflag != tar.TypeXGlobalHeader {
			err = visit(member{header.FileInfo(), header.Name, header.Linkname, func() (io.ReadCloser, error) { return io.NopCloser(contents(archive)), nil }})
		}
		if err != nil {
			return err
		}
	}
}

// contents returns the reader of the present member. Its WriteTo seeks over holes, where Read would
// spend minutes on a terabyte of them, and archive/tar exports neither that nor the map of the holes.
func contents(archive *tar.Reader) io.Reader {
	if field := reflect.ValueOf(archive).Elem().FieldByName("curr"); field.IsValid() {
		if member, ok := reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Elem().Interface().(io.Reader); ok {
			return member
		}
	}
	return archive
}
