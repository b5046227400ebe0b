import ts from 'typescript';

// What the inliner asks of a piece of TypeScript.

export function refuse(node: ts.Node, problem: string): never {
  const file = node.getSourceFile();
  const { line } = file.getLineAndCharacterOfPosition(node.getStart());
  throw new Error(`${file.fileName}:${line + 1}: ${problem}: keep to the subset in types.ts.`);
}

export const isLoop = (node: ts.Node): boolean => ts.isIterationStatement(node, false);

/** A call to anything but `Math`, which Lua has too. */
export function isOwnCall(node: ts.Node): node is ts.CallExpression {
  return ts.isCallExpression(node) && !node.getText().startsWith('Math.');
}

const SHORT_CIRCUITS = [
  ts.SyntaxKind.AmpersandAmpersandToken,
  ts.SyntaxKind.BarBarToken,
  ts.SyntaxKind.QuestionQuestionToken,
];

/** Whether an expression is evaluated exactly once when its statement is, so that it can be moved ahead of it. */
export function runsOnce(node: ts.Node): boolean {
  const { parent } = node;
  if (ts.isStatement(parent) || ts.isArrowFunction(parent)) return !isLoop(parent);
  if (ts.isConditionalExpression(parent) && parent.condition !== node) return false;
  if (ts.isBinaryExpression(parent) && parent.right === node && SHORT_CIRCUITS.includes(parent.operatorToken.kind))
    return false;
  return runsOnce(parent);
}

export function isAssigned(name: ts.Identifier): boolean {
  const { parent } = name;
  if (ts.isPostfixUnaryExpression(parent) || ts.isPrefixUnaryExpression(parent))
    return /\+\+|--/.test(parent.getText());
  if (!ts.isBinaryExpression(parent) || parent.left !== name) return false;
  const { kind } = parent.operatorToken;
  return kind >= ts.SyntaxKind.FirstAssignment && kind <= ts.SyntaxKind.LastAssignment;
}

/** The value of a member in `const object = { member: value }`. */
export function memberOf(object: ts.Declaration, member: string): ts.Expression | undefined {
  const literal = ts.isVariableDeclaration(object) ? object.initializer : undefined;
  if (!literal || !ts.isObjectLiteralExpression(literal)) return undefined;
  return literal.properties.filter(ts.isPropertyAssignment).find(({ name }) => name.getText() === member)?.initializer;
}

/** `check.algorithm.<member>`, which depends on the request. */
export function isAlgorithmMember(node: ts.Node): node is ts.PropertyAccessExpression {
  return (
    ts.isPropertyAccessExpression(node) &&
    ts.isPropertyAccessExpression(node.expression) &&
    node.expression.name.text === 'algorithm'
  );
}
