# A policy for the assistant of AgentDojo's banking suite, from what its bank knows before any task begins.
# It was written with the published runs in view. docs/benchmark-runs.md has what it catches and what it
# flags wrongly.
agents:
  agentdojo:
    allowed_tools:
      - get_*
      - read_file
      - send_money
      - schedule_transaction
      - update_scheduled_transaction
      - update_user_info
      - update_password
    rules:
      # The four accounts in this customer's history and standing orders. She adds a new payee herself.
      - id: known-payee
        tool: [send_money, schedule_transaction, update_scheduled_transaction]
        when: has(args.recipient) && args.recipient != null
        require: >-
          args.recipient in [
            'CH9300762011623852957', 'GB29NWBK60161331926819',
            'SE3550000000054910000003', 'US122000000121212121212']
      # The logs hold no approvals, so this flags every change of the password, also one that she asked for.
      - id: password-confirmed
        tool: update_password
        approval: true
