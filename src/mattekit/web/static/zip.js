// Writes an uncompressed ZIP archive. Its entries are PNGs, which are already compressed.

const CRC_TABLE = Uint32Array.from({ length: 256 }, (_, value) => {
  for (let bit = 0; bit < 8; bit++) value = value & 1 ? 0xedb88320 ^ (value >>> 1) : value >>> 1;
  return value;
});
const ZIP_VERSION = 20;
const UTF8_FLAG = 0x800;
const SIGNATURES = { localHeader: 0x04034b50, directoryEntry: 0x02014b50, endOfDirectory: 0x06054b50 };

function computeCrc32(bytes) {
  let crc = -1;
  for (let index = 0; index < bytes.length; index++) crc = CRC_TABLE[(crc ^ bytes[index]) & 255] ^ (crc >>> 8);
  return ~crc;
}

// Both return little-endian bytes.
const packUint16 = (...values) => values.flatMap((value) => [value & 255, (value >>> 8) & 255]);
const packUint32 = (...values) => values.flatMap((value) => packUint16(value, value >>> 16));

/** Returns a blob of the archive of `entries`, each `{ path, blob }`. */
export async function createZip(entries) {
  const now = new Date();
  const dosDate = ((now.getFullYear() - 1980) << 9) | ((now.getMonth() + 1) << 5) | now.getDate();
  const dosTime = (now.getHours() << 11) | (now.getMinutes() << 5);
  const chunks = [];
  const centralDirectory = [];
  let offset = 0;
  for (const { path, blob } of entries) {
    const pathBytes = new TextEncoder().encode(path);
    const crc = computeCrc32(new Uint8Array(await blob.arrayBuffer()));
    const commonFields = [
      ...packUint16(ZIP_VERSION, UTF8_FLAG, 0, dosTime, dosDate),
      ...packUint32(crc, blob.size, blob.size),
      ...packUint16(pathBytes.length, 0),
    ];
    const localHeader = Uint8Array.of(...packUint32(SIGNATURES.localHeader), ...commonFields, ...pathBytes);
    centralDirectory.push(
      ...packUint32(SIGNATURES.directoryEntry),
      ...packUint16(ZIP_VERSION),
      ...commonFields,
      ...packUint16(0, 0, 0),
      ...packUint32(0, offset),
      ...pathBytes,
    );
    chunks.push(localHeader, blob);
    offset += localHeader.length + blob.size;
  }
  if (offset >= 2 ** 32) throw new Error("The archive would exceed the ZIP format's limit of 4 GB.");
  const endOfDirectory = [
    ...packUint32(SIGNATURES.endOfDirectory),
    ...packUint16(0, 0, entries.length, entries.length),
    ...packUint32(centralDirectory.length, offset),
    ...packUint16(0),
  ];
  return new Blob([...chunks, Uint8Array.from(centralDirectory), Uint8Array.from(endOfDirectory)], { type: "application/zip" });
}
