methods:
  - match: temporal.api.workflowservice.v1.WorkflowService.ListWorkflowExecutions
    capability:
      id: workflows.list
      description: List workflow executions. The query is a Temporal list filter, such as ExecutionStatus = 'Running'.
      side_effect: SIDE_EFFECT_READ
      risk: RISK_LOW
      expose: [SURFACE_MCP, SURFACE_CLI]
  - match: temporal.api.workflowservice.v1.WorkflowService.TerminateWorkflowExecution
    capability:
      id: workflows.terminate
      description: End a running workflow at once. It gets no chance to clean up.
      side_effect: SIDE_EFFECT_DESTRUCTIVE
      risk: RISK_HIGH
      expose: [SURFACE_MCP, SURFACE_CLI]
      approval: {required: true, type: on-call, reason: Terminating a workflow cannot be undone.}
      deny:
        - {when: "input.reason == ''", message: Give a reason.}
fields:
  # The token chooses the namespace, and Temporal's history names who asked.
  - match: temporal.api.workflowservice.v1.*WorkflowExecution*Request.namespace
    field: {from: actor.tenant}
  - match: temporal.api.workflowservice.v1.TerminateWorkflowExecutionRequest.identity
    field: {from: actor.id}
  # Memos can hold customers' data.
  - match: temporal.api.workflow.v1.WorkflowExecutionInfo.memo
    field: {redact: true}
