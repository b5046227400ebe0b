import { setTimeout as sleep } from 'node:timers/promises';

export async function bytesInUse(): Promise<number> {
  for (let pass = 0; pass < 3; pass++) {
    global.gc?.();
    await sleep(20);
  }
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  return heapUsed + arrayBuffers;
}
