{{ config(unique_key='order_id') }}

-- The region now comes from the address book.
select o.order_id, o.customer_id, o.ordered_on, a.region, o.amount, current_timestamp as built_at
from {{ ref('stg_orders') }} o
join {{ ref('raw_addresses') }} a using (customer_id)
