// Takes OTLP profiles over gRPC on an address, and prints them as folded stacks.
package main

import (
	"context"
	"fmt"
	"log"
	"net"
	"os"
	"slices"
	"strings"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"go.opentelemetry.io/collector/pdata/pprofile/pprofileotlp"
	"google.golang.org/grpc"
	_ "google.golang.org/grpc/encoding/gzip"
)

type folder struct {
	pprofileotlp.UnimplementedGRPCServer
}

func main() {
	listener, err := net.Listen("tcp", os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	server := grpc.NewServer(grpc.MaxRecvMsgSize(1 << 28))
	pprofileotlp.RegisterGRPCServer(server, &folder{})
	log.Fatal(server.Serve(listener))
}

func (*folder) Export(_ context.Context, request pprofileotlp.ExportRequest) (pprofileotlp.ExportResponse, error) {
	dictionary := request.Profiles().Dictionary()
	var lines strings.Builder
	for _, resource := range request.Profiles().ResourceProfiles().All() {
		for _, scope := range resource.ScopeProfiles().All() {
			for _, profile := range scope.Profiles().All() {
				for _, sample := range profile.Samples().All() {
					thread := attribute(dictionary, sample.AttributeIndices(), "thread.name")
					stack := strings.Join(frames(dictionary, sample.StackIndex()), ";")
					fmt.Fprintf(&lines, "%s;%s %d\n", thread, stack, sample.TimestampsUnixNano().Len())
				}
			}
		}
	}
	_, err := os.Stdout.WriteString(lines.String())
	return pprofileotlp.NewExportResponse(), err
}

// The root is first. A walk that was given up has the marker that fp-profile would give it.
func frames(dictionary pprofile.ProfilesDictionary, stack int32) (all []string) {
	for _, index := range dictionary.StackTable().At(int(stack)).LocationIndices().All() {
		location := dictionary.LocationTable().At(int(index))
		kind := attribute(dictionary, location.AttributeIndices(), "profile.frame.type")
		switch {
		case kind == "kernel":
		case kind == "abort-marker" || strings.HasSuffix(kind, "-error"):
			all = append(all, "[unverified]")
		case location.Lines().Len() == 0:
			all = append(all, "["+kind+"]")
		default:
			for _, line := range location.Lines().All() {
				function := dictionary.FunctionTable().At(int(line.FunctionIndex()))
				all = append(all, plain(kind, dictionary.StringTable().At(int(function.NameStrindex()))))
			}
		}
	}
	slices.Reverse(all)
	return all
}

// A Java method comes with its types, as in `void Calls.work(int)`.
func plain(kind, name string) string {
	if before, _, isMethod := strings.Cut(name, "("); kind == "jvm" && isMethod {
		name = before[strings.LastIndex(before, " ")+1:]
	}
	return strings.ReplaceAll(name, ";", ":")
}

func attribute(dictionary pprofile.ProfilesDictionary, indices pcommon.Int32Slice, key string) string {
	for _, index := range indices.All() {
		found := dictionary.AttributeTable().At(int(index))
		if dictionary.StringTable().At(int(found.KeyStrindex())) == key {
			return found.Value().AsString()
		}
	}
	return ""
}
