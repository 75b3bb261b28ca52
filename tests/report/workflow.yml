name: Nightly agent
on:
  schedule:
    - cron: "0 3 * * *"
jobs:
  agent:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - id: agent
        uses: ./
        with:
          run: python my_agent.py
          max-cost: 5
          max-duration: 30m
          junit-xml: agentguard.xml
      - if: always()
        env:
          COST: ${{ steps.agent.outputs.cost_usd }}
          REASON: ${{ steps.agent.outputs.stop_reason }}
          RUN_ID: ${{ steps.agent.outputs.run_id }}
        run: |
          echo "Spent $COST dollars. Stop reason: ${REASON:-none}"
          agentguard report "$RUN_ID" --markdown > report.md
