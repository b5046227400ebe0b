import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';

const SCRIPT_CALL = /evalsha/i;

/** Stands between clients and a loopback server, and breaks connections in the ways that a network does. */
export class FaultProxy {
  port = 0;
  /** How many script calls or replies it has lost. */
  losses = 0;
  connections = 0;
  private readonly pairs = new Set<{ near: Socket; far: Socket; isDead: boolean }>();
  private readonly listener = createServer((near) => this.accept(near));
  private nextLoss: 'request' | 'reply' | undefined;
  private isBlackHole = false;

  /** New connections go to `targetPort`, which a test may change. */
  private constructor(public targetPort: number) {}

  static async start(targetPort: number) {
    const proxy = new FaultProxy(targetPort);
    await once(proxy.listener.listen(0, '127.0.0.1'), 'listening');
    proxy.port = (proxy.listener.address() as { port: number }).port;
    return proxy;
  }

  /** Resets the connection that carries the next script call, before the server has it or once it has answered. */
  loseNext(part: 'request' | 'reply') {
    this.nextLoss = part;
  }

  /** Swallows all traffic without a word, on open connections and on new ones. */
  blackHole() {
    this.isBlackHole = true;
    for (const pair of this.pairs) pair.isDead = true;
  }

  /** New connections work again. Those that were swallowed stay so, as behind a firewall that has forgotten them. */
  heal() {
    this.isBlackHole = false;
    this.nextLoss = undefined;
  }

  resetConnections() {
    for (const { near } of this.pairs) near.resetAndDestroy();
  }

  async stop() {
    for (const { near } of this.pairs) near.destroy();
    await new Promise((resolve) => this.listener.close(resolve));
  }

  private accept(near: Socket) {
    const far = connect({ port: this.targetPort, host: '127.0.0.1', noDelay: true });
    const pair = { near: near.setNoDelay(), far, isDead: this.isBlackHole };
    this.pairs.add(pair);
    this.connections++;
    let loss: typeof this.nextLoss;
    const lose = () => {
      this.losses++;
      pair.isDead = true;
      near.resetAndDestroy();
    };
    near.on('data', (chunk) => {
      if (pair.isDead) return;
      if (this.nextLoss && SCRIPT_CALL.test(chunk.toString('latin1')))
        [loss, this.nextLoss] = [this.nextLoss, undefined];
      if (loss === 'request') lose();
      else far.write(chunk);
    });
    far.on('data', (chunk) => {
      if (pair.isDead) return;
      if (loss === 'reply') lose();
      else near.write(chunk);
    });
    for (const socket of [near, far]) {
      socket.on('error', () => {});
      socket.on('close', () => {
        this.pairs.delete(pair);
        near.destroy();
        far.destroy();
      });
    }
  }
}
