#!/usr/bin/env node
import { CliError, reasonFor, reportFailure } from './output';
import { runWeir } from './program';

process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  // A reader that has seen enough, such as `head`, closes the pipe. That is no failure.
  if (error.code === 'EPIPE') return;
  process.exitCode = reportFailure(new CliError(`cannot write the output: ${reasonFor(error)}.`));
});

void runWeir(process.argv.slice(2)).then((code) => {
  process.exitCode ||= code;
});
