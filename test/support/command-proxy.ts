import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';

const sha1 = (text) => createHash('sha1').update(text, 'latin1').digest('hex');
const encode = (args) => `*${args.length}\r\n${args.map((arg) => `$${arg.length}\r\n${arg}\r\n`).join('')}`;

/** The first command in `text` and its length, if all of it has come. */
function firstCommand(text) {
  let end = text.indexOf('\r\n') + 2;
  if (end < 2) return undefined;
  const args: string[] = [];
  for (let left = Number(text.slice(1, end - 2)); left > 0; left--) {
    const start = text.indexOf('\r\n', end) + 2;
    if (start < 2) return undefined;
    end = start + Number(text.slice(end + 1, start - 2)) + 2;
    if (end > text.length) return undefined;
    args.push(text.slice(start, end - 2));
  }
  return { args, end };
}

/** Stands before a real server and reads its traffic, to count it or to make the server look like another kind. */
export class CommandProxy {
  port = 0;
  readonly commands: string[][] = [];
  replyBytes = 0;
  /** Added to each round trip. */
  delayMs = 0;
  /** Each piece of the replies waits for `delayMs` after the one before, as from a server that cannot keep up. */
  queuesReplies = false;
  rewriteScript = (script: string) => script;
  rewriteReplies = (replies: string) => replies;
  /** Whether to reset the connection in place of passing on the reply to this command. */
  losesReplyTo = (_command: string[]) => false;
  private readonly rewrittenHashes = new Map<string, string>();
  private readonly sockets = new Set<Socket>();
  private readonly listener = createServer((near) => this.accept(near));

  private constructor(public targetPort: number) {}

  static async start(targetPort: number) {
    const proxy = new CommandProxy(targetPort);
    await once(proxy.listener.listen(0, '127.0.0.1'), 'listening');
    proxy.port = (proxy.listener.address() as { port: number }).port;
    return proxy;
  }

  /** Puts one before the rig's new server, and points the rig's limiters at it. */
  static async before(rig, serverArgs: string[] = []) {
    rig.server = await rig.startServer(serverArgs);
    const proxy = await CommandProxy.start(rig.server.port);
    rig.defer(() => proxy.stop());
    rig.connect(proxy.port);
    return proxy;
  }

  async stop() {
    for (const socket of this.sockets) socket.destroy();
    await new Promise((resolve) => this.listener.close(resolve));
  }

  private rewrite([name, first, ...rest]: string[]) {
    if (/^evalsha$/i.test(name)) return [name, this.rewrittenHashes.get(first) ?? first, ...rest];
    if (!/^eval$/i.test(name)) return first === undefined ? [name] : [name, first, ...rest];
    const script = this.rewriteScript(first);
    this.rewrittenHashes.set(sha1(first), sha1(script));
    return [name, script, ...rest];
  }

  private accept(near: Socket) {
    const far = connect({ port: this.targetPort, host: '127.0.0.1', noDelay: true });
    let unread = '';
    let isDoomed = false;
    let delivered = Promise.resolve();
    near.setNoDelay().on('data', (chunk) => {
      unread += chunk.toString('latin1');
      for (let command = firstCommand(unread); command; command = firstCommand(unread)) {
        unread = unread.slice(command.end);
        this.commands.push(command.args);
        isDoomed ||= this.losesReplyTo(command.args);
        far.write(encode(this.rewrite(command.args)), 'latin1');
      }
    });
    far.on('data', (chunk) => {
      if (isDoomed) return near.resetAndDestroy();
      this.replyBytes += chunk.length;
      const delay = () => this.delayMs > 0 && new Promise((resolve) => setTimeout(resolve, this.delayMs));
      const due = this.queuesReplies ? delivered.then(delay) : delay();
      delivered = Promise.all([delivered, due]).then(() => {
        near.write(this.rewriteReplies(chunk.toString('latin1')), 'latin1');
      });
    });
    for (const socket of [near, far]) {
      this.sockets.add(socket);
      socket.on('error', () => {});
      socket.on('close', () => {
        this.sockets.delete(socket);
        near.destroy();
        far.destroy();
      });
    }
  }
}
