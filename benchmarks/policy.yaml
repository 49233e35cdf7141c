# The policy under which speed is measured: an allowlist, five rules and a budget.
gateways: [tool-gateway]

tasks:
  settle: 2s

agents:
  airline:
    allowed_tools:
      ["get_*", "search_*", "update_reservation_*", list_all_airports, calculate, think,
       book_reservation, cancel_reservation, send_certificate, transfer_to_human_agents]
    side_effect_tools: ["update_reservation_*", book_reservation, cancel_reservation, send_certificate]
    rules:
      - id: one-certificate
        tool: book_reservation
        require: args.payment_methods.filter(p, p.payment_id.startsWith('certificate')).size() <= 1
      - id: five-passengers
        tool: [book_reservation, update_reservation_passengers]
        require: args.passengers.size() <= 5
      - id: certificate-cap
        tool: send_certificate
        require: args.amount <= 500
      - id: own-user
        tool: [get_user_details, book_reservation, send_certificate]
        require: args.user_id == task.tenant
      - id: look-before-cancel
        tool: cancel_reservation
        after: {tool: get_reservation_details, same: [reservation_id]}
    budget:
      cost_microusd: 500000
      latency_ms: 60000
