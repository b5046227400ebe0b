import { show } from '../../base';
import type { StoreSettings } from './options';

/** The part of the AWS SDK's client that is called directly. */
interface DynamoClient {
  describeTimeToLive(input: object): Promise<{
    TimeToLiveDescription?: { TimeToLiveStatus?: string; AttributeName?: string };
  }>;
  updateTimeToLive(input: object): Promise<unknown>;
}

/** Where rate-limiter-flexible writes the end of a window. */
const AttributeName = 'expire';

async function enableTtl(client: DynamoClient, TableName: string | undefined): Promise<void> {
  const { TimeToLiveDescription: ttl } = await client.describeTimeToLive({ TableName });
  if (ttl?.AttributeName === AttributeName && /^ENABL(ED|ING)$/.test(`${ttl.TimeToLiveStatus}`)) return;
  await client.updateTimeToLive({ TableName, TimeToLiveSpecification: { AttributeName, Enabled: true } });
}

/** Turns on the table's TTL, without which DynamoDB keeps every client's count for ever. */
export async function expireDynamoItems({ storeClient, tableName, ttlSet }: StoreSettings): Promise<void> {
  if (ttlSet) return;
  const enable = (): Promise<void> => enableTtl(storeClient as DynamoClient, tableName);
  try {
    // Of processes that turn it on at the same moment, all but one may fail.
    await enable().catch(enable);
  } catch (cause) {
    throw new Error(
      `The TTL of DynamoDB table ${show(tableName)} could not be turned on (${show((cause as Error).message, 300)}). ` +
        `Without it, old counts are never deleted. Turn it on for the attribute '${AttributeName}', and set \`ttlSet: true\`.`,
    );
  }
}
