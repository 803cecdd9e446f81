# The scenarios that do not apply to this server, each under its reason.
server:
  # It declares only tools: no resources, prompts, completions or logging.
  - resources-list
  - resources-read-text
  - resources-read-binary
  - resources-templates-read
  - resources-subscribe
  - resources-unsubscribe
  - prompts-list
  - prompts-get-simple
  - prompts-get-with-args
  - prompts-get-embedded-resource
  - prompts-get-with-image
  - completion-complete
  - tools-call-with-logging

  # A result is a protobuf message, sent as JSON. No capability returns other content.
  - tools-call-image
  - tools-call-audio
  - tools-call-embedded-resource
  - tools-call-mixed-content

  # It never samples a model, and never elicits by form, which a client can answer without a person.
  - tools-call-sampling
  - tools-call-elicitation
  - elicitation-sep1034-defaults
  - elicitation-sep1330-enums

  # A warning that there is no session id. Sessions are optional, and the server has none.
  - server-sse-multiple-streams:server-sse-multiple-streams-session
