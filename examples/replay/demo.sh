#!/bin/sh
# Copy this example to a new repository, the folder given, and make four commits there. One of
# them cuts the model's replies short.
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
edit 's/timeout=120/timeout=60/'
commit "Give up on the model sooner"
edit 's/"The shop opens at 9 am.",/&\
    "gift": "Gift cards never expire.",/'
commit "Know about gift cards"
edit 's/strip()/strip()[:20]/; s/put that into words/word it/'
commit "Tidy up"
edit 's/facts/found/g'
commit "Rename a variable"
