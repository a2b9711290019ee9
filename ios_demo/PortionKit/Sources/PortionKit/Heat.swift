private let longSide = 128
private let colours: [[Float]] = [[64, 32, 160], [240, 64, 96], [255, 240, 96]]

/// A translucent picture to stretch over the upright photo. `grams` is the model's map of its input, row by row.
func heatMap(of grams: [Float], columns: Int, fit: Fit) -> Photo {
    func side(_ length: Int) -> Int { (longSide * length + fit.photo.long - 1) / fit.photo.long }
    let size = PixelSize(width: side(fit.photo.width), height: side(fit.photo.height))
    let rows = grams.count / columns
    let patchWidth = Float(fit.frame.width) / Float(columns)
    let patchHeight = Float(fit.frame.height) / Float(rows)
    let most = grams.reduce(1, max)
    var rgba = [UInt8]()
    for y in 0..<size.height {
        for x in 0..<size.width {
            let right = (Float(x) + 0.5) / Float(size.width)
            let down = (Float(y) + 0.5) / Float(size.height)
            let (u, v) = fit.turned ? (1 - down, right) : (right, down)
            let column = (Float(fit.left) + u * Float(fit.width)) / patchWidth
            let row = (Float(fit.top) + v * Float(fit.height)) / patchHeight
            let level = between(row - 0.5, of: rows) { r in
                between(column - 0.5, of: columns) { c in grams[r * columns + c] / most }
            }
            let alpha = min(140, max(0, 400 * level))
            for channel in 0..<3 {
                let colour = between(2 * level, of: colours.count) { colours[$0][channel] }
                rgba.append(UInt8(colour * alpha / 255))
            }
            rgba.append(UInt8(alpha))
        }
    }
    return Photo(rgba: rgba, size: size)
}

/// Interpolate `value` over `0..<count`.
private func between(_ position: Float, of count: Int, _ value: (Int) -> Float) -> Float {
    let at = min(max(position, 0), Float(count - 1))
    let low = value(Int(at))
    return low + (at - at.rounded(.down)) * (value(Int(at.rounded(.up))) - low)
}
