key: [reference]
columns:
  reference: {type: text, required: true}
  email: {type: email}
  amount: {type: decimal, places: 2, required: true, currency_column: currency}
  currency: {type: text, allowed: [USD, EUR, GBP]}
  paid_on: {type: date}
