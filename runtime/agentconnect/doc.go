// Package agentconnect joins the runtime to Connect. It has the backends that
// call a procedure: [Server] and [Handler] in this process, and [URL] over the
// network. On each, the application's own interceptors run and have the last word.
//
// [Trust] is for the service behind a URL, and [Direct] sends the application's
// own clients through the pipeline.
package agentconnect
