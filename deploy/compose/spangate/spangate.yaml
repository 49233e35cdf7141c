# Written by deploy/generate.py, from spangate demo --print-config.
# The demo's policy.
gateways: [tool-gateway]

tasks:
  settle: 1s
  idle: 30s

agents:
  payments-agent:
    allowed_tools: ["get_*", transfer]
    side_effect_tools: [transfer]
    rules:
      - id: own-tenant
        tool: "*"
        require: "!has(args.tenant) || args.tenant == task.tenant"
      - id: transfer-approved
        tool: transfer
        when: args.cents > 10000
        approval: true
      - id: look-before-paying
        tool: transfer
        after: {tool: get_balance, same: [account]}
    budget:
      cost_microusd: 20000
    gate:
      min_success: 0.7
      max_regression: 0.1
      p95_latency_ms: 10000

public_url: http://localhost:4318
