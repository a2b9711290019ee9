public struct PixelSize: Equatable, Sendable {
    public let width, height: Int

    public init(width: Int, height: Int) {
        self.width = width
        self.height = height
    }

    var long: Int { max(width, height) }
    var short: Int { min(width, height) }
}

/// Upright sRGB pixels, row by row: red, green, blue and alpha, with the colours premultiplied.
public struct Photo: Equatable, Sendable {
    /// A file with more is decoded at a fraction of its size, to fit in a phone's memory.
    public static let maxPixels = 8192 * 8192

    public let size: PixelSize
    public let rgba: [UInt8]

    /// From pixels as a file stores them, and its EXIF orientation.
    public init(rgba stored: [UInt8], size: PixelSize, orientation: Int = 1) {
        precondition(size.short > 0 && stored.count == 4 * size.width * size.height, "These are not the pixels of that size.")
        guard (2...8).contains(orientation) else {
            self.size = size
            rgba = stored
            return
        }
        let onItsSide = orientation >= 5
        let upright = onItsSide ? PixelSize(width: size.height, height: size.width) : size
        let mirrored = [2, 3, 7, 8].contains(orientation)
        let flipped = [3, 4, 6, 7].contains(orientation)
        var pixels = [UInt8]()
        pixels.reserveCapacity(stored.count)
        for y in 0..<upright.height {
            for x in 0..<upright.width {
                let (across, down) = onItsSide ? (y, x) : (x, y)
                let column = mirrored ? size.width - 1 - across : across
                let row = flipped ? size.height - 1 - down : down
                let at = 4 * (row * size.width + column)
                pixels.append(contentsOf: stored[at..<at + 4])
            }
        }
        self.size = upright
        rgba = pixels
    }
}

/// How many times smaller a file of `stored` pixels may be decoded, to be shrunk into `size` afterwards.
/// A JPEG's decoder averages when it shrinks. Others may skip pixels, so they shrink only to fit in memory.
func subsampling(of stored: PixelSize, isJPEG: Bool, for size: PixelSize, maxPixels: Int = Photo.maxPixels) -> Int {
    let scale = 2 * min(Double(size.width) / Double(stored.long), Double(size.height) / Double(stored.short))
    func spare(_ side: Int) -> Int { side / max(1, Int((Double(side) * scale).rounded(.toNearestOrEven))) }
    let most = isJPEG ? min(spare(stored.width), spare(stored.height)) : 1
    let least = [1, 2, 4].first { stored.width * stored.height <= maxPixels * $0 * $0 } ?? 8
    return max(least, [8, 4, 2].first { $0 <= most } ?? 1)
}
