services:
  - match: golden.foreign.v1.Vault
    service: {id_prefix: secrets, tags: [vault]}
methods:
  - match: "golden.foreign.v1.Vault.*"
    capability:
      side_effect: SIDE_EFFECT_READ
      risk: RISK_LOW
      expose: [SURFACE_DIRECT, SURFACE_MCP]
      timeout: 1.5s
  - match: golden.foreign.v1.Vault.DeleteSecret
    capability:
      side_effect: SIDE_EFFECT_DESTRUCTIVE
      revision: 2
      idempotent: false
      approval: {required: true, reason: 'Deleting is "for good"'}
      deny:
        - when: input.name == "root"
  - match: golden.foreign.v1.Vault.RotateSecret
    capability: {side_effect: SIDE_EFFECT_WRITE, expose: []}
fields:
  - match: golden.foreign.v1.Secret.value
    field: {redact: true}
  - match: "*.Secret.owner"
    field: {from: actor.id}
