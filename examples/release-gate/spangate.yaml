# The live policy, which `check -c` applies beside the suite.
gateways: [tool-gateway]

agents:
  payments-agent:
    allowed_tools: ["get_*", request_approval, transfer]
    side_effect_tools: [transfer]
