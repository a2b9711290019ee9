import XCTest

@testable import PortionKit

func grey(_ levels: [UInt8], width: Int, orientation: Int = 1) -> Photo {
    let size = PixelSize(width: width, height: levels.count / width)
    return Photo(rgba: levels.flatMap { [$0, $0, $0, 255] }, size: size, orientation: orientation)
}

final class PhotoTests: XCTestCase {
    private func fitted(_ photo: Photo, _ width: Int, _ height: Int) -> [UInt8] {
        let rgb = Fit(photo.size, into: PixelSize(width: width, height: height)).apply(to: photo.rgba)
        return stride(from: 0, to: rgb.count, by: 3).map { rgb[$0] }
    }

    func testEveryOrientationComesUpright() {
        let stored: [[UInt8]] = [
            [1, 2, 3, 4, 5, 6], [3, 2, 1, 6, 5, 4], [6, 5, 4, 3, 2, 1], [4, 5, 6, 1, 2, 3],
            [1, 4, 2, 5, 3, 6], [3, 6, 2, 5, 1, 4], [6, 3, 5, 2, 4, 1], [4, 1, 5, 2, 6, 3],
        ]
        for (n, levels) in stored.enumerated() {
            XCTAssertEqual(grey(levels, width: n < 4 ? 3 : 2, orientation: n + 1), grey(stored[0], width: 3), "\(n + 1)")
        }
    }

    func testAPortraitIsTurnedClockwise() {
        XCTAssertEqual(fitted(grey([1, 2, 3, 4, 5, 6], width: 2), 3, 2), [5, 3, 1, 6, 4, 2])
    }

    func testAnOddMarginsSparePixelGoesRightOrBelow() {
        XCTAssertEqual(fitted(grey([9, 9, 9, 9], width: 2), 3, 2), [9, 9, 0, 9, 9, 0])
        XCTAssertEqual(fitted(grey([9, 9, 9], width: 3), 3, 2), [9, 9, 9, 0, 0, 0])
    }

    func testShrinkingAveragesEveryPixel() {
        let stripes = grey((0..<64 * 16).map { $0 % 4 == 0 ? 200 : 0 }, width: 64)
        XCTAssertEqual(Array(fitted(stripes, 8, 2)[1...6]), [UInt8](repeating: 50, count: 6))
    }

    func testOnlyAJPEGOrAHugePhotoIsDecodedSmall() {
        func shrink(_ width: Int, _ height: Int, jpeg: Bool) -> Int {
            subsampling(of: PixelSize(width: width, height: height), isJPEG: jpeg, for: PixelSize(width: 192, height: 144))
        }
        XCTAssertEqual([shrink(640, 480, jpeg: true), shrink(800, 1200, jpeg: true), shrink(4032, 3024, jpeg: true)], [1, 2, 8])
        XCTAssertEqual([shrink(4032, 3024, jpeg: false), shrink(8064, 6048, jpeg: false)], [1, 1])
        XCTAssertEqual([shrink(16320, 12240, jpeg: false), shrink(16320, 12240, jpeg: true)], [2, 8])
        XCTAssertEqual([shrink(768, 511, jpeg: true), shrink(768, 513, jpeg: true), shrink(1536, 1027, jpeg: true)], [1, 2, 2])
    }
}
