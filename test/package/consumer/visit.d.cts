export function visit(app: unknown): void;
