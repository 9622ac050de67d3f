package main

import (
	"archive/zip"
	"bytes"
	"cmp"
	"encoding/json"
	"io/fs"
	"maps"
	"reflect"
	"testing"

	"gpudbg/internal/debug/adapter"
)

func TestTheExtensionOffersWhatTheAdapterTakes(t *testing.T) {
	packed, err := pack("1.2.3")
	archive, errZip := zip.NewReader(bytes.NewReader(packed), int64(len(packed)))
	if err := cmp.Or(err, errZip); err != nil {
		t.Fatal(err)
	}
	var extension struct {
		Version     string
		Contributes struct {
			Debuggers []struct {
				ConfigurationAttributes map[string]struct{ Properties map[string]any }
			}
		}
	}
	text, _ := fs.ReadFile(archive, "extension/package.json")
	if err := json.Unmarshal(text, &extension); err != nil || extension.Version != "1.2.3" {
		t.Fatalf("version %q, %v", extension.Version, err)
	}
	offered, taken := map[string]bool{"-": true, "noDebug": true}, map[string]bool{}
	for _, debugger := range extension.Contributes.Debuggers {
		for _, request := range debugger.ConfigurationAttributes {
			for name := range request.Properties {
				offered[name] = true
			}
		}
	}
	for field := range reflect.TypeFor[adapter.Config]().Fields() {
		taken[field.Tag.Get("json")] = true
	}
	if !maps.Equal(offered, taken) {
		t.Errorf("it offers %v, and the adapter takes %v", offered, taken)
	}
}
