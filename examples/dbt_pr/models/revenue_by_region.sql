select region, count(*) as orders, sum(amount) as revenue
from {{ ref('orders') }}
group by region
