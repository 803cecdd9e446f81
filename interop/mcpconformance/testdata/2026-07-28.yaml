# The scenarios and checks that do not apply to this server, each under its reason.
server:
  # It declares only tools: no resources, prompts or completions.
  - resources-list
  - resources-read-text
  - resources-read-binary
  - resources-templates-read
  - sep-2164-resource-not-found
  - prompts-list
  - prompts-get-simple
  - prompts-get-with-args
  - prompts-get-embedded-resource
  - prompts-get-with-image
  - completion-complete
  - input-required-result-non-tool-request
  - caching:sep-2549-prompts-list-caching-hints
  - caching:sep-2549-resources-list-caching-hints
  - caching:sep-2549-resources-templates-list-caching-hints

  # A result is a protobuf message, sent as JSON. No capability returns other content.
  - tools-call-image
  - tools-call-audio
  - tools-call-embedded-resource
  - tools-call-mixed-content

  # No tool needs anything of its client, so none can be refused for the lack of it.
  - server-stateless:sep-2575-server-rejects-undeclared-capability
  - server-stateless:sep-2575-missing-capability-http-400

  # It never samples a model or asks for roots.
  - input-required-result-basic-sampling
  - input-required-result-basic-list-roots
  - input-required-result-multiple-input-requests
  - input-required-result-capability-check

  # The suite's client takes only forms, and the server elicits only by URL, so a
  # gated tool answers approval-required and reads no input response. The tests of
  # runtime/agentmcp and interop/mcpclients cover the round trip and its state.
  - input-required-result-basic-elicitation
  - input-required-result-request-state
  - input-required-result-multi-round
  - input-required-result-result-type
  - input-required-result-tampered-state
  - input-required-result-missing-input-response:sep-2322-missing-response-rerequests
  - input-required-result-validate-input:sep-2322-error-on-protocol-error
