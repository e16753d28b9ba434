shop:
  target: ci
  outputs:
    prod: {type: duckdb, path: prod.duckdb}
    ci: {type: duckdb, path: ci.duckdb}
    postgres_prod: &postgres
      type: postgres
      host: "{{ env_var('PGHOST', 'localhost') }}"
      port: "{{ env_var('PGPORT', '5432') | as_number }}"
      user: "{{ env_var('PGUSER') }}"
      password: "{{ env_var('PGPASSWORD') }}"
      dbname: "{{ env_var('PGDATABASE') }}"
      schema: prod
    postgres_ci:
      <<: *postgres
      schema: ci
