package main

import (
	"fmt"
	"log"
	"net"
	"net/http"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"

	"example.com/pantry/gen/pantry/v1/pantryv1connect"
	"example.com/pantry/pantry"
)

func main() {
	mux, server := http.NewServeMux(), connect.NewServer()
	pantryv1connect.RegisterPantryServiceHandler(server, &pantry.Pantry{})
	connecthttp.Mount(mux, server)

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)
	fmt.Println(listener.Addr())
	check(http.Serve(listener, mux))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
