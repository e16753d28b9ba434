models:
  - name: stg_orders
    columns:
      - {name: order_id, data_tests: [unique, not_null]}
  - name: orders
    config:
      meta:
        tieout: {ignore: [built_at]}
    columns:
      - {name: order_id, data_tests: [not_null]}
      - {name: region, data_tests: [not_null]}
  - name: revenue_by_region
    columns:
      - {name: region, data_tests: [unique, not_null]}
  - name: first_orders
    columns:
      - name: customer_id
        constraints: [{type: primary_key}]
