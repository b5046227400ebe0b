import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../cli/run';

export const FOLDER = join(ROOT, '../shared/traffic');
export const LOG = join(FOLDER, 'access.log');

// Read here and not by the command's parser, so that the three ways do not share a mistake.
export const requests = readFileSync(LOG, 'utf8')
  .trim()
  .split('\n')
  .map((line) => ({
    client: line.split(' ')[0],
    time: Date.parse(line.split(/[[\]]/)[1].replace(':', ' ').replaceAll('/', ' ')),
  }))
  .sort((one, other) => one.time - other.time);
