#!/bin/sh
# Copy this example to a new repository, the folder given, and record a baseline there. One of
# five later commits has tidy-dates.patch among its hunks.
set -eu
mkdir "$1"
cp -R "$(dirname "$0")/." "$1"
cd "$1"
rm -rf .goldgate __pycache__
unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE
git init -q
echo __pycache__ >.gitignore

commit() {
    git add -A
    git -c user.name=example -c user.email=example@example.org -c commit.gpgSign=false \
        commit -q --no-verify -m "$1"
}

edit() {
    sed "$1" agent.py >agent.new
    mv agent.new agent.py
}

commit "Answer the shop's customers"
# The committed baseline names a commit of goldgate's repository, which this one lacks.
goldgate baseline update >/dev/null
commit "Record the baseline"
edit 's/who will write/who will write to you/'
commit "Say who gets the answer"
edit 's/hacked|manager/hacked|manager|ombudsman/'
commit "Escalate complaints to the ombudsman"
git apply tidy-dates.patch
edit 's/Could you tell me more/Could you say more/; s/or None where none fits/if any does/'
commit "Tidy up"
edit 's/leak|snapped/leak|cracked|snapped/'
commit "Count cracks as faults"
edit 's/exchange|swap/exchange|swap|trade/'
commit "Take trades as exchanges"
