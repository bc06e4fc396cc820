# Copy this file to .github/workflows/, and set SUITE and the agent's keys below.
name: goldgate

on:
  pull_request:
    types: [opened, synchronize, reopened, labeled, unlabeled]
  push:
    branches: [main] # The default branch.
  merge_group:
  schedule:
    # This runs the default branch. Where its code has not changed, a drop is the provider's drift.
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: goldgate-${{ github.event_name }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

env:
  SUITE: . # The folder of goldgate.yaml, a suite file, or evals.py:suite.
  FOLDER: . # Where you run goldgate, since a Python suite's paths start there.
  # A maintainer accepts a looser standard with the label `new-baseline`. It counts only in the run
  # that adding it starts, so it never covers a commit that was pushed afterwards.
  ACCEPTED: >-
    ${{ contains(github.event.pull_request.labels.*.name, 'new-baseline')
    && (github.event.action == 'opened' || github.event.label.name == 'new-baseline') }}

jobs:
  # Give this job no `if`: GitHub takes a required check that was skipped for one that passed.
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    outputs:
      artifact: ${{ steps.keep.outputs.artifact-id }}
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # For the base's baseline, and for the commit that --control runs.
          persist-credentials: false

      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"

      - name: Install the agent and goldgate
        run: pip install -r requirements.txt

      - name: Gate
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          PULL_REQUEST_HEAD: ${{ github.event.pull_request.head.sha }}
        run: |
          # What is merged, or is in the merge queue, has been reviewed with its own baseline.
          baseline=$(git rev-parse HEAD)
          control=(--control)
          if [ -n "$PULL_REQUEST_HEAD" ]; then
            # GitHub checks out a merge of the pull request into its base. The merge's first parent
            # is that base, even if the base branch has moved on when the job is run again.
            if [ "$(git rev-parse --quiet --verify HEAD^2)" != "$PULL_REQUEST_HEAD" ]; then
              echo "::error::Check out the pull request's merge commit, with fetch-depth: 0."
              exit 2
            fi
            base=$(git rev-parse HEAD^1)
            control+=(--control-ref "$base")
            if [ "$ACCEPTED" != true ]; then
              baseline=$base
            fi
          fi
          live=()
          if [ "$GITHUB_EVENT_NAME" = schedule ]; then
            live=(--live) # A replayed case cannot show the provider's drift.
          fi
          report=$PWD/goldgate-report/report
          cd "$FOLDER"
          goldgate run "$SUITE" --baseline "git:$baseline" "${control[@]}" "${live[@]}" \
            -o "$report.md" -o "$report.json" -o "$report.html"

      - name: Put the report in the job summary
        if: ${{ !cancelled() && hashFiles('goldgate-report/report.md') != '' }}
        run: cat goldgate-report/report.md >> "$GITHUB_STEP_SUMMARY"

      - name: Keep the reports
        id: keep
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with:
          name: goldgate-report-${{ github.run_attempt }}
          path: goldgate-report/
          if-no-files-found: ignore

  # A job of its own, so that the agent's code never runs beside a token that can write.
  comment:
    needs: gate
    # A fork's token cannot write. Its report is in the job summary.
    if: ${{ !cancelled() && github.event.pull_request.head.repo.full_name == github.repository }}
    runs-on: ubuntu-latest
    timeout-minutes: 5
    permissions:
      pull-requests: write
    steps:
      - uses: actions/download-artifact@v7
        if: ${{ needs.gate.outputs.artifact != '' }} # A gate that stopped with an error has none.
        with:
          artifact-ids: ${{ needs.gate.outputs.artifact }}

      - name: Keep one comment up to date
        env:
          GH_TOKEN: ${{ github.token }}
          ISSUES: repos/${{ github.repository }}/issues
          NUMBER: ${{ github.event.pull_request.number }}
          RUN_URL: ${{ github.server_url }}/${{ github.repository }}/actions/runs/${{ github.run_id }}
          COMMIT: ${{ github.event.pull_request.head.sha }}
          MARK: "<!-- goldgate -->"
        run: |
          if [ ! -f report.md ]; then
            echo "goldgate made no report, and the run's log says why." > report.md
            echo "If this pull request adds the first baseline, label it new-baseline." >> report.md
          fi
          # GitHub takes 65,536 characters in a comment.
          { echo "$MARK"; echo "[The whole run]($RUN_URL), of $COMMIT"; echo; head -c 60000 report.md; } > comment.md
          ours='.[] | select(.user.login == "github-actions[bot]" and (.body | startswith(env.MARK))) | .id'
          ids=$(gh api --paginate "$ISSUES/$NUMBER/comments" --jq "$ours")
          if [ -n "$ids" ]; then
            gh api --silent --method PATCH "$ISSUES/comments/${ids%%$'\n'*}" --field body=@comment.md
          else
            gh api --silent "$ISSUES/$NUMBER/comments" --field body=@comment.md
          fi

      - name: Take off a label that did not count
        if: ${{ env.ACCEPTED != 'true' && contains(github.event.pull_request.labels.*.name, 'new-baseline') }}
        continue-on-error: true # Somebody may have taken it off already.
        env:
          GH_TOKEN: ${{ github.token }}
          LABEL: repos/${{ github.repository }}/issues/${{ github.event.pull_request.number }}/labels/new-baseline
        run: gh api --silent --method DELETE "$LABEL"
