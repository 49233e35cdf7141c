gateways: [tool-gateway]

agents:
  payments-agent:
    allowed_tools: ["get_*", transfer]
