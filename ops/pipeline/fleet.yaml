topics:
  shop.public.orders:                 # Debezium writes the changes of the table `orders` here.
    start: earliest
    format: registry
    key_format: registry
    envelope: true
    idempotency_key_from: /key/id
    labels_from: {order: /key/id}
    routes:
      - when: {/value/op: c}
        unit: charge
        input_from: /value/after
      - when: {/value/op: u, /value/before/status: new, /value/after/status: shipped}
        unit: mail-item
        for_each: /value/after/items
        input_from: /value/after
      - when: {/value/op: d}
        unit: refund
        input_from: /value/before
      - when: {/value: null}          # The tombstone that follows a delete.
        unit: forget
        input_from: /key
    mounts: ["/var/tmp/provider:rw"]
    results_topic: shop.events
    result_key: source

  shop.events:                        # The results of the runs above.
    start: earliest
    when: {/unit/id: mail-item, /status: succeeded, /parent/index: 0}
    unit: remind
    input_from: /output
    idempotency_key_from: /output/order
    labels_from: {order: /output/order}
    delay_seconds: 3                  # A shop would wait for a week: 604800.
    mounts: ["/var/tmp/provider:rw"]

  runfleet.requests:                  # The ticks of a schedule run under this policy.
    units: [summary]
    mounts: ["/var/tmp/provider:rw"]

schedules:
  summary:
    cron: "*/2 * * * * *"             # Every other second. A shop would write "0 6 * * *".
    request: {unit: summary}
