version: a
prompts: [{name: b, version: c, resource: b.md}]
