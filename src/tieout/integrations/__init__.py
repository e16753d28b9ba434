"""tieout in other tools: dbt, GitHub Actions, MCP, Airflow and language models. Each loads its libraries when used."""
