// Serves made-up rows on loopback: OData V2 at /odata/v2/hr and V4 at /odata/v4/hr.
const cds = require('@sap/cds');
const version2 = require('@cap-js-community/odata-v2-adapter');
const express = require('express');

const url = `http://127.0.0.1:${process.env.PORT}`;
const numbers = (count) => [...Array(count).keys()];
const userId = (n) => (n === 7 ? "o'x & y+z" : `u${String(n).padStart(4, '0')}`);
const stamp = (n) => new Date(Date.UTC(2024, 0, 1, n, 0, 0, 123)).toISOString();

const user = (n) => ({ userId: userId(n), status: n % 5 ? 't' : 'f', lastModifiedDateTime: stamp(n) });
const job = (n) => ({
  userId: userId(n),
  startDate: ['1900-01-01', '1753-01-01', '2020-02-29'][n % 3],
  seqNumber: n === 1 ? Number.MAX_SAFE_INTEGER : 1,
  endDate: '9999-12-31',
  jobTitle: n % 4 ? `Prüfer ${n % 9}` : null,
  fte: 0.8,
  salary: '1234.50',
  loose: '0.000000123',
  shiftStart: '08:30:00',
  active: true,
  uid: `0000000a-0000-4000-8000-${String(n).padStart(12, '0')}`,
  blob: Buffer.from([251, 255, 1]),
  lastModifiedDateTime: stamp(n),
});

async function main() {
  const model = await cds.load('srv');
  cds.model = cds.compile.for.nodejs(model);
  await cds.deploy(model).to(await cds.connect.to('db'));
  await INSERT.into('Hr.User').entries(numbers(250).map(user));
  await INSERT.into('Hr.EmpJob').entries(numbers(250).map(job));
  // A whole number of pages, after which the server sends an empty one.
  await INSERT.into('Hr.Note').entries(numbers(200).map((id) => ({ id, text: `note ${id}` })));

  cds.app = express().use(version2({ target: url }));
  await cds.serve('all').from(model).in(cds.app);
  await cds.emit('served', cds.services);
  const server = cds.app.listen(process.env.PORT, '127.0.0.1', async () => {
    // The V2 adapter mounts its routes on this event.
    await cds.emit('listening', { server, url });
    console.log('ready');
  });
}

main();
