// An HTTP service whose handlers are stuck in (*Bus).publish. Everything else in it is idle.
package main

import (
	"log"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"time"
)

type Bus struct{ events chan string }

//go:noinline
func (bus *Bus) publish(event string) { bus.events <- event }

// Every idle connection waits below these wrappers, so in the program's own code.
type meteredListener struct{ net.Listener }
type meteredConn struct{ net.Conn }

var bytesRead atomic.Int64

func (listener meteredListener) Accept() (net.Conn, error) {
	conn, err := listener.Listener.Accept()
	return meteredConn{conn}, err
}

func (conn meteredConn) Read(buffer []byte) (int, error) {
	count, err := conn.Conn.Read(buffer)
	bytesRead.Add(int64(count))
	return count, err
}

func withHeader(next http.Handler) http.Handler {
	return http.HandlerFunc(func(out http.ResponseWriter, request *http.Request) {
		out.Header().Set("Server", "events")
		next.ServeHTTP(out, request)
	})
}

func sendMail(mails chan string) {
	for mail := range mails {
		log.Print(mail)
	}
}

func resetMeter() {
	for range time.Tick(time.Second) {
		bytesRead.Store(0)
	}
}

func main() {
	bus, mails := &Bus{make(chan string)}, make(chan string)
	for i := 0; i < 16; i++ {
		go sendMail(mails)
	}
	go resetMeter()
	http.HandleFunc("/health", func(http.ResponseWriter, *http.Request) {})
	http.HandleFunc("/publish", func(_ http.ResponseWriter, request *http.Request) {
		bus.publish(request.URL.Path)
	})
	listener, err := net.Listen("tcp", os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(http.Serve(meteredListener{listener}, withHeader(http.DefaultServeMux)))
}
