// Command vscode packs the extension for VS Code, which only declares the debuggers: go run . VERSION FILE.vsix
package main

import (
	"archive/zip"
	"bytes"
	_ "embed"
	"io"
	"log"
	"os"
	"strings"
)

//go:embed package.json
var declaration string

const (
	manifest = `<?xml version="1.0" encoding="utf-8"?>
<PackageManifest Version="2.0.0" xmlns="http://schemas.microsoft.com/developer/vsx-schema/2011">
  <Metadata><Identity Language="en-US" Id="gpudbg" Version="0.0.0" Publisher="gpudbg"/><DisplayName>gpudbg</DisplayName></Metadata>
  <Installation><InstallationTarget Id="Microsoft.VisualStudio.Code"/></Installation>
  <Assets><Asset Type="Microsoft.VisualStudio.Code.Manifest" Path="extension/package.json" Addressable="true"/></Assets>
</PackageManifest>
`
	contentTypes = `<?xml version="1.0" encoding="utf-8"?>
<Types xmlns="http://schemas.openxmlformats.org/package/2006/content-types">
  <Default Extension=".json" ContentType="application/json"/><Default Extension=".vsixmanifest" ContentType="text/xml"/>
</Types>
`
)

func pack(version string) ([]byte, error) {
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	for _, file := range [][2]string{{"[Content_Types].xml", contentTypes}, {"extension.vsixmanifest", manifest}, {"extension/package.json", declaration}} {
		w, err := archive.Create(file[0])
		if err == nil {
			_, err = io.WriteString(w, strings.Replace(file[1], `"0.0.0"`, `"`+version+`"`, 1))
		}
		if err != nil {
			return nil, err
		}
	}
	err := archive.Close()
	return packed.Bytes(), err
}

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: vscode VERSION FILE.vsix")
	}
	packed, err := pack(os.Args[1])
	if err == nil {
		err = os.WriteFile(os.Args[2], packed, 0o644)
	}
	if err != nil {
		log.Fatal(err)
	}
}
