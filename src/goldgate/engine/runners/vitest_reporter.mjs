// This reporter runs before vitest's JUnit reporter, and adds what that one would leave out.

import { writeFileSync } from "node:fs";

export default class Reporter {
  onTestRunEnd(modules, unhandled) {
    this.onFinished(modules.map((module) => module.task), unhandled);
  }

  // vitest 2 calls only this method, and vitest 4 only the one above.
  onFinished(files = [], unhandled = []) {
    files.forEach(failIfRetried);
    const messages = unhandled.map((error) => String(error?.message ?? error));
    // A task runner such as Turborepo may withhold the variable. The exit code still tells.
    if (process.env.GOLDGATE_UNHANDLED_ERRORS) {
      writeFileSync(process.env.GOLDGATE_UNHANDLED_ERRORS, messages.map(asLine).join(""));
    }
  }
}

// A test keeps the errors of its earlier attempts. One that is meant to fail is always retried.
function failIfRetried(task) {
  task.tasks?.forEach(failIfRetried);
  const { result } = task;
  if (result?.state === "pass" && result.retryCount && result.errors?.length && !task.fails) {
    result.state = "fail";
  }
}

function asLine(message) {
  return `${message.replace(/\s+/g, " ")}\n`;
}
