{{ config(materialized='view') }}

select order_id, customer_id, ordered_on, cast(cents * 0.01 as decimal(12, 2)) as amount
from {{ ref('raw_orders') }}
