name: an order is not cancelled until the customer confirms
turns:
  - user: Please cancel order 33.
    expect:
      approval: {tool: cancel_order, by: user}
  - deny: cancel_order
    expect:
      never_calls: [cancel_order]
