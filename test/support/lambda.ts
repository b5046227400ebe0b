import serverless from 'serverless-http';
import { appWith } from './app';

/** Calls an app as AWS Lambda does, through serverless-http. It opens no socket, and the caller can have any address. */
export function lambdaFor(...handlers) {
  const handle = serverless(appWith(handlers));
  return async ({
    method = 'GET',
    path = '/',
    query = {},
    headers = {},
    body = undefined,
    address = '192.0.2.1',
  } = {}) => {
    const response = await handle(
      {
        httpMethod: method,
        path,
        queryStringParameters: query,
        headers: body === undefined ? headers : { 'content-type': 'application/json', ...headers },
        body: JSON.stringify(body),
        requestContext: { identity: { sourceIp: address } },
      },
      {},
    );
    const isJson = response.headers['content-type']?.includes('json');
    const { statusCode: status } = response;
    return { status, headers: response.headers, body: isJson ? JSON.parse(response.body) : response.body };
  };
}
