// An HTTP service whose handlers are stuck: nothing reads the channel of its store.
// It writes its address to `ready`, and adds a line to `stuck` for each request.
package main

import (
	"log"
	"net"
	"net/http"
	"os"
)

type Store struct{ changes chan string }

//go:noinline
func (store *Store) Put(order string) { store.changes <- order }

func main() {
	store := &Store{make(chan string)}
	stuck, err := os.Create("stuck")
	if err != nil {
		log.Fatal(err)
	}
	http.HandleFunc("/order", func(_ http.ResponseWriter, request *http.Request) {
		stuck.WriteString("request\n")
		store.Put(request.URL.RawQuery)
	})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	os.WriteFile("address", []byte(listener.Addr().String()), 0o644)
	os.Rename("address", "ready")
	log.Fatal(http.Serve(listener, nil))
}
