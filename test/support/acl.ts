import { readFileSync } from 'node:fs';
import { join } from 'node:path';

const page = readFileSync(join(__dirname, '../../docs/failures.md'), 'utf8');

/** The commands that the docs tell users to allow. */
export const DOCUMENTED_COMMANDS = /^ACL SETUSER .*? (\+.*)$/m.exec(page)[1];
export const DOCUMENTED_CLUSTER_COMMANDS = /`(\+cluster.*?)`/.exec(page)[1];
