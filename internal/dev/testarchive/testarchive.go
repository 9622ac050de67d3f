// Package testarchive writes archives in memory, for tests and benchmarks.
package testarchive

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"errors"
	"io"
)

// File is a member. In a tar archive, Link makes it a hard link.
type File struct{ Name, Text, Link string }

// Tar returns an uncompressed tar archive.
func Tar(files []File) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, f := range files {
		header := tar.Header{Name: f.Name, Size: int64(len(f.Text)), Mode: 0o6777}
		if f.Link != "" {
			header.Typeflag, header.Linkname = tar.TypeLink, f.Link
		}
		err := w.WriteHeader(&header)
		_, writeErr := io.WriteString(w, f.Text)
		must(errors.Join(err, writeErr))
	}
	must(w.Close())
	return out.Bytes()
}

// Zip returns a zip archive whose members are stored as they are.
func Zip(files []File) []byte {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	for _, f := range files {
		member, err := w.CreateHeader(&zip.FileHeader{Name: f.Name})
		must(err)
		_, err = io.WriteString(member, f.Text)
		must(err)
	}
	must(w.Close())
	return out.Bytes()
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}
