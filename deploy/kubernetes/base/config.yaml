# Put your own address, gateways and agents here.
public_url: http://localhost:4318 # right for kubectl port-forward

tokens:
  sender: {role: send, file: /run/secrets/spangate/send}
  reader: {role: read, file: /run/secrets/spangate/read}
  operator: {role: operate, file: /run/secrets/spangate/operate}

gateways: [tool-gateway]

agents:
  payments-agent:
    allowed_tools: ["get_*", transfer]
    side_effect_tools: [transfer]
