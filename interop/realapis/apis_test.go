// Package realapis_test holds the schemas of large public APIs to outside validators and clients.
package realapis_test

import (
	"strings"
	"testing"

	"cloud.google.com/go/bigquery/storage/apiv1/storagepb"
	"cloud.google.com/go/firestore/apiv1/firestorepb"
	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"cloud.google.com/go/secretmanager/apiv1/secretmanagerpb"
	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/protobuf/reflect/protoreflect"
)

var files = []protoreflect.FileDescriptor{
	workflowservice.File_temporal_api_workflowservice_v1_service_proto,
	firestorepb.File_google_firestore_v1_firestore_proto,
	pubsubpb.File_google_pubsub_v1_pubsub_proto,
	pubsubpb.File_google_pubsub_v1_schema_proto,
	secretmanagerpb.File_google_cloud_secretmanager_v1_service_proto,
	storagepb.File_google_cloud_bigquery_storage_v1_storage_proto,
}

func services() (all []protoreflect.ServiceDescriptor) {
	for _, file := range files {
		for i := range file.Services().Len() {
			all = append(all, file.Services().Get(i))
		}
	}
	return all
}

// methods returns every unary and server-streaming RPC.
func methods() (all []protoreflect.MethodDescriptor) {
	for _, service := range services() {
		for i := range service.Methods().Len() {
			if method := service.Methods().Get(i); !method.IsStreamingClient() {
				all = append(all, method)
			}
		}
	}
	return all
}

// comment stands in for the comments that Go modules strip from their
// descriptors, and that make up most of a real schema's bytes.
func comment(d protoreflect.Descriptor) string {
	return strings.Repeat("This sentence is about "+string(d.Name())+". ", 1+len(d.Name())%6)
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
