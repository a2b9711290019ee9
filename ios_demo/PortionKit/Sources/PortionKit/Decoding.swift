#if canImport(ImageIO)
import CoreGraphics
import Foundation
import ImageIO

private let sRGB = CGColorSpace(name: CGColorSpace.sRGB)!
private let layout = CGImageAlphaInfo.premultipliedLast.rawValue

extension Photo {
    /// Decode a photo's file, with enough pixels to be shrunk into `size`.
    public init(file: Data, for size: PixelSize, maxPixels: Int = Photo.maxPixels) throws {
        let unreadable = PortionError("That file cannot be read as a photo.")
        guard let source = CGImageSourceCreateWithData(file as CFData, nil) else { throw unreadable }
        let index = CGImageSourceGetPrimaryImageIndex(source)
        guard let facts = CGImageSourceCopyPropertiesAtIndex(source, index, nil) as? [CFString: Any],
            let width = facts[kCGImagePropertyPixelWidth] as? Int,
            let height = facts[kCGImagePropertyPixelHeight] as? Int
        else { throw unreadable }
        let isJPEG = file.starts(with: [0xFF, 0xD8])
        let shrink = subsampling(of: PixelSize(width: width, height: height), isJPEG: isJPEG, for: size, maxPixels: maxPixels)
        let options: [CFString: Any] = shrink > 1 ? [kCGImageSourceSubsampleFactor: shrink] : [:]
        guard let image = CGImageSourceCreateImageAtIndex(source, index, options as CFDictionary) else { throw unreadable }
        try self.init(image, orientation: facts[kCGImagePropertyOrientation] as? Int ?? 1)
    }

    /// `orientation` is EXIF's number, which is the raw value of a `CGImagePropertyOrientation`.
    public init(_ image: CGImage, orientation: Int = 1) throws {
        var rgba = [UInt8](repeating: 0, count: 4 * image.width * image.height)
        try rgba.withUnsafeMutableBytes { (bytes: UnsafeMutableRawBufferPointer) throws -> Void in
            let made = CGContext(
                data: bytes.baseAddress, width: image.width, height: image.height, bitsPerComponent: 8,
                bytesPerRow: 4 * image.width, space: sRGB, bitmapInfo: layout)
            guard let context = made else { throw PortionError("That photo is too large to decode.") }
            context.draw(image, in: CGRect(x: 0, y: 0, width: image.width, height: image.height))
        }
        self.init(rgba: rgba, size: PixelSize(width: image.width, height: image.height), orientation: orientation)
    }

    public var cgImage: CGImage? {
        guard let provider = CGDataProvider(data: Data(rgba) as CFData) else { return nil }
        return CGImage(
            width: size.width, height: size.height, bitsPerComponent: 8, bitsPerPixel: 32, bytesPerRow: 4 * size.width,
            space: sRGB, bitmapInfo: CGBitmapInfo(rawValue: layout), provider: provider, decode: nil,
            shouldInterpolate: true, intent: .defaultIntent)
    }
}
#endif
