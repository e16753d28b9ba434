{{ config(materialized='view') }}

select customer_id, min(ordered_on) as first_ordered_on
from {{ ref('orders') }}
group by customer_id
