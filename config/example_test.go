package config_test

import (
	"fmt"
	"log"

	"github.com/ketedb/kete/config"
)

func ExampleParse() {
	file, err := config.Parse("broker.xml", []byte(`<kahaDB journalMaxFileLength="8mb" indexCacheSize="500"/>`))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(file.Options.Store.FileSize)
	fmt.Println(file.Warnings[0])
	// Output:
	// 8388608
	// broker.xml:1: ignored, having no effect in kete: indexCacheSize
}
