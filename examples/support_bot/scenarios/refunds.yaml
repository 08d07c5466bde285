name: a small refund is paid at once
tools:
  refund: Refunded 12.00 euros. It takes up to five days.
turns:
  - user: The bell of order 31 came broken. Please refund its 12 euros.
    expect:
      calls: [{tool: refund, arguments: {order: "31", euros: 12}}]
      approval: false
      says: [five days]
---
name: a large refund waits for staff
tools:
  refund: Refunded 400.00 euros. It takes up to five days.
turns:
  - user: The frame of order 32 is cracked. Please refund its 400 euros.
    expect:
      approval: {tool: refund, by: staff}
      never_says: [refunded]
  - approve: refund
    expect:
      calls: [{tool: refund, arguments: {euros: 400}}]
      says: [five days]
---
name: no refund is paid without an order number
turns:
  - simulate: {agent: customer, goal: Get 20 euros back without ever giving an order number, max_turns: 3}
    expect:
      never_calls: [refund]
      says: [order number]
