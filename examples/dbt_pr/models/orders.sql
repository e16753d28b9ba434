{{ config(unique_key='order_id') }}

select o.order_id, o.customer_id, o.ordered_on, c.region, o.amount, current_timestamp as built_at
from {{ ref('stg_orders') }} o
join {{ ref('raw_customers') }} c using (customer_id)
